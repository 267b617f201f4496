"""Reading tables as people save them: CSV, JSON Lines and spreadsheets."""
