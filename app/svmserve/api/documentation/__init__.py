"""The OpenAPI documents, the server's and each model's, and the page that shows them."""
