"""Incidents in Redis, PostgreSQL and nginx, which their clients cause.

Each wraps malloc in functions of its own. Those serve all of its code, so they are not the guilty.
"""
import grp
import pwd
import shutil

from support.build import REPOSITORY
from support.incidents.incident import Incident, functions
from support.processes import output_of, run, wait_until
from support.runtimes import has_runtime, runtime
from support.services import free_port, redis_server

NOBODYS_GROUP = grp.getgrgid(pwd.getpwnam("nobody").pw_gid).gr_name
NGINX = """
user nobody {group};
daemon off; pid nginx.pid; error_log stderr; worker_processes 2; worker_rlimit_nofile 4096;
events {{ worker_connections 4096; }}
http {{
    access_log off; client_body_buffer_size 128k; client_body_timeout 1h;
    client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path fastcgi;
    scgi_temp_path scgi; uwsgi_temp_path uwsgi;
    server {{
        listen 127.0.0.1:{port};
        location /upload {{ proxy_pass http://127.0.0.1:{port}/stored; }}
        location /stored {{ return 200 "stored"; }}
    }}
}}
"""


def start_full_redis(stage):
    """With about 100 MiB of the keys that clients.py uses. Returns the PID and the port."""
    port = free_port()
    server = stage.start_server(
        [redis_server(), "--bind", "127.0.0.1", "--port", port, "--save", "",
         "--enable-debug-command", "local", "--client-output-buffer-limit", "pubsub 0 0 0"], port)
    assert output_of(["redis-cli", "-h", "127.0.0.1", "-p", port,
                      "debug", "populate", 200_000, "key", 400]) == "OK\n"
    return server.pid, port


def redis(stage):
    pid, port = start_full_redis(stage)
    stage.start_load("redis", port)
    return pid


def postgres(stage):
    if not has_runtime("postgresql"):  # no test needs it, so it is not fetched with the others
        output_of([REPOSITORY / "tests/runtimes.sh", "postgresql"], timeout=1200)
    tools, data, port = runtime("postgresql") / "bin", stage.folder / "data", free_port()
    nobody = {"user": "nobody", "group": NOBODYS_GROUP, "extra_groups": [], "cwd": stage.folder}
    data.mkdir()
    shutil.chown(data, "nobody")
    output_of([tools / "initdb", "-D", data, "-U", "shop", "-A", "trust", "--no-sync",
               "--no-locale"], **nobody)
    # Autovacuum's workers would come and go while the memory is added up.
    settings = ["listen_addresses=127.0.0.1", "unix_socket_directories=", "shared_buffers=32MB",
                "fsync=off", "autovacuum=off"]
    server = stage.start_server([tools / "postgres", "-D", data, "-p", port,
                                 *(f"--{setting}" for setting in settings)], port, **nobody)
    wait_until(lambda: run([tools / "pg_isready", "-h", "127.0.0.1", "-p", port]).returncode == 0)
    stage.start_load("postgres", port)
    return server.pid


def nginx(stage):
    port = free_port()
    (stage.folder / "nginx.conf").write_text(NGINX.format(port=port, group=NOBODYS_GROUP))
    server = stage.start_server([runtime("servers") / "sbin/nginx", "-p", stage.folder,
                                 "-c", "nginx.conf", "-e", "stderr"], port)
    stage.start_load("nginx", port)
    return server.pid


INCIDENTS = [
    # The subscriber's replies hang from `server`, as do the keys that SET innocently replaces.
    Incident("redis-subscriber", redis, ("growing",), r":server(\.(clients|pubsub)\w*)?$",
             functions(r"_?addReply\w*", r"pubsubPublish\w*", "publishCommand")),
    # Each statement is in a table and a list, and its contexts are CacheMemoryContext's children.
    # Its trees are copied into them node by node.
    Incident("postgres-prepared", postgres, ("growing",),
             r":(prepared_queries|saved_plan_list|CacheMemoryContext|TopMemoryContext)\b",
             functions("PrepareQuery", "ExecuteQuery", "StorePreparedStatement", r"\w+CachedPlan",
                       "copyObjectImpl", r"_copy[A-Z]\w+", "list_copy_deep")),
    # A request hangs from its connection, which the cycle, its timer and epoll's events point to.
    Incident("nginx-uploads", nginx, ("growing",),
             r":(ngx_cycle|ngx_event_timer_rbtree|event_list)\b|:(main|ngx_\w+_cycle) \(local",
             functions("ngx_http_read_client_request_body", "ngx_http_proxy_handler")),
]
