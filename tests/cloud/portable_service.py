"""Beam's own job server, or its pool of workers, on a loopback port: `jobs|workers PORT`."""

import sys
from concurrent.futures import ThreadPoolExecutor

import grpc
from apache_beam.portability.api import beam_fn_api_pb2_grpc
from apache_beam.runners.portability import local_job_service
from apache_beam.runners.worker import worker_pool_main


class Pool(worker_pool_main.BeamFnExternalWorkerPoolServicer):
    def StartWorker(self, request, context):
        print("worker started", flush=True)
        return super().StartWorker(request, context)


role, port = sys.argv[1:]
if role == "jobs":
    jobs = local_job_service.LocalJobServicer()
    jobs.start_grpc_server(int(port))
    server = jobs._server
else:
    server = grpc.server(ThreadPoolExecutor())
    beam_fn_api_pb2_grpc.add_BeamFnExternalWorkerPoolServicer_to_server(Pool(), server)
    server.add_insecure_port(f"127.0.0.1:{port}")
    server.start()
server.wait_for_termination()
