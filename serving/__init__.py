"""The gateway: live traffic, split between BLUE and GREEN."""
