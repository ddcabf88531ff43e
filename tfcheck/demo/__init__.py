"""`tfcheck demo`: generated images, a small SRGAN, and a tour of the commands on them."""
