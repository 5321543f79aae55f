mod meter;
mod screen;
