"""What the reproductions of the NeAW paper share: single trials, their schedules, and fair comparisons of them."""
