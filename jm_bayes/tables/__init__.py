"""Reading and checking the tables of visits and subjects."""
