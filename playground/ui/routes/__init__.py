"""The JSON routes that the page calls. Only those under `/v1` are a public interface."""
