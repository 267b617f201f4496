"""Add "semel.django" to INSTALLED_APPS. It has no names to import."""
