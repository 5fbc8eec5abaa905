"""A daemon that several tenants share."""
