"""Networks that are batched over seeds, and the devices that they run on."""
