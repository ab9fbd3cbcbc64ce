"""The table cleaner: rules become runs, which producers cut into chunks while consumers delete them."""
