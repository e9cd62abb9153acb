"""Result folders, and the files that go into them."""
