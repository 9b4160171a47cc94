//! Putting a table under ColdFront's care, and the views that report on it.

mod catalog_views;
mod iceberg_tables;
mod registration;
mod tier_views;
