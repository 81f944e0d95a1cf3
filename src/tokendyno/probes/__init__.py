"""What is measured beside the load: accuracy, GPU energy and the server's own metrics."""
