//! Cells, schemas and the catalog of Howdah's tables.
