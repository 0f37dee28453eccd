"""Files in, one validated response log out. `log` and `simulator` need neither DuckDB nor pydantic."""
