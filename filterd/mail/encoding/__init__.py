"""Line endings, transfer encodings and charsets."""
