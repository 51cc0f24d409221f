"""One function a picture. Each takes results and, if you like, the Axes to draw on."""
