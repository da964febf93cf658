//! Figures from procfs and sysfs.
