"""Reading tables from CSV, Excel, Parquet, SPSS and Stata files."""
