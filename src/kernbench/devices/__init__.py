"""The devices that kernels run on, behind one interface."""
