"""Turns a sweep into a KubeRay RayJob."""
