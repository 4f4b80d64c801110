"""The kinds that users declare and the records that pulsemap stores, as frozen types."""
