"""Models that are not neural networks: the kernel SVM and the random forest."""
