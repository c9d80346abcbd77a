import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/** A MiniCluster in this process, and what the process has used. */
final class Local {
  private static final List<String> HOSTS = List.of(
      "rest.address", "rest.bind-address", "jobmanager.rpc.address", "jobmanager.bind-host",
      "taskmanager.host", "taskmanager.bind-host");

  private Local() {}

  /** Returns an environment on loopback that reuses objects, checkpoints each second and never restarts. */
  static StreamExecutionEnvironment environment(int parallelism, Map<String, String> settings) {
    Configuration config = Configuration.fromMap(settings);
    config.setString("execution.checkpointing.interval", "1s");
    config.setString("pipeline.object-reuse", "true");
    config.setString("restart-strategy.type", "none");
    config.setString("rest.bind-port", "0");
    for (String key : HOSTS) {
      config.setString(key, "127.0.0.1");
    }
    return StreamExecutionEnvironment.createLocalEnvironment(parallelism, config);
  }

  static double cpuSeconds() {
    return ProcessHandle.current().info().totalCpuDuration().orElseThrow().toNanos() / 1e9;
  }

  static long peakMegabytes() throws IOException {
    String status = Files.readString(Path.of("/proc/self/status"));
    return Long.parseLong(status.split("VmHWM:\\s*")[1].split(" ")[0]) / 1024;
  }
}
