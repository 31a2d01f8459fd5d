//! Decides which builds meet a request, over conda and wheels at once.
