"""MLflow as a view of the record: the data of each run, the store that receives it, and saved views."""
