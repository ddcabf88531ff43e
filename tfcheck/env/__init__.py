"""Why the GPU is unused: facts about the packages, the driver and the libraries, and the rules that judge them."""
