"""The pages' templates. This file makes them package data, so that wheels hold them."""
