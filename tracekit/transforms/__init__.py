"""Each transform makes one recording from another, without reading more than it must."""
