"""The uploads of the Files page, and the background jobs that enroll or reconcile them."""
