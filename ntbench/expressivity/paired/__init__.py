"""BREC's paired test (Wang and Zhang 2024), which trains a new model on each graph pair."""
