"""The console: pages rendered on the server, and a script that calls the API's own routes to change anything."""
