"""The phases of a cycle. Each says what it depends on, does its work, and reads its outputs back."""
