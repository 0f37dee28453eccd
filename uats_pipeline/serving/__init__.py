"""A release as a web service that speaks 1EdTech's Computer Adaptive Testing 1.0, and the sittings that it keeps."""
