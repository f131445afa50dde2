"""One reader a format. Each gives a `RawTable`, whose cells the shared layer then types."""
