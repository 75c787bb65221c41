"""Running a plan: the driver, its studies, and the record and MLflow runs that they write."""
