import org.apache.hadoop.hdfs.HdfsConfiguration;
import org.apache.hadoop.hdfs.server.datanode.DataNode;
import org.apache.hadoop.hdfs.server.namenode.NameNode;
import org.apache.hadoop.metrics2.lib.DefaultMetricsSystem;
import org.apache.hadoop.service.Service;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.server.nodemanager.NodeManager;
import org.apache.hadoop.yarn.server.resourcemanager.ResourceManager;

/** The four daemons of HDFS and YARN in one JVM, configured by the site files on the class path. */
public class Hadoop {
  public static void main(String[] args) throws Exception {
    Thread.currentThread().setUncaughtExceptionHandler((thread, error) -> {
      error.printStackTrace();
      Runtime.getRuntime().halt(1);
    });
    DefaultMetricsSystem.setMiniClusterMode(true);
    NameNode.format(new HdfsConfiguration());
    NameNode.createNameNode(new String[0], new HdfsConfiguration());
    DataNode data = DataNode.createDataNode(new String[0], new HdfsConfiguration());
    for (Service daemon : new Service[] {new ResourceManager(), new NodeManager()}) {
      daemon.init(new YarnConfiguration());
      daemon.start();
    }
    while (!data.isDatanodeFullyStarted()) {
      Thread.sleep(100);
    }
    System.out.println("Hadoop is ready");
    Thread.currentThread().join();
  }
}
