"""What `analyze` writes for people: the HTML report, the CSV table and annotated copies."""
