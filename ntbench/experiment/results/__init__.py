"""The results of training runs and experiments: their stored form, their statistics and their formatting."""
