"""What the name of an image, a package or a model stands for, and how it is fetched."""
