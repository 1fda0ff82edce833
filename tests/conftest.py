import os

# Tests contact nothing but loopback; Google's libraries would look for a metadata server.
os.environ["NO_GCE_CHECK"] = "true"
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
