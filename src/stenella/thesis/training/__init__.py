"""The networks of Cuesta's thesis (2017), and how each is trained."""
