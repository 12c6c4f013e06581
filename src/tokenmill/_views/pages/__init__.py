"""The pages of the report and of `tokenmill view`."""
