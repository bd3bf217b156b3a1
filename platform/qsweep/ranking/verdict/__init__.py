"""Whether contenders can be compared at all, which seeds decide, and what they say."""
