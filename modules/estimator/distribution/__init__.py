"""The devices and the machines that training is spread over."""
