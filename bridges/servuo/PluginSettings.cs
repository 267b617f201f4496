using Semel.Link;
using Server;

namespace Semel.Shard
{
    /// <summary>Config/Semel.cfg. A bad value is reported, and its default is used.</summary>
    internal sealed class PluginSettings
    {
        public bool Writes { get; } = ReadSwitch("Writes");

        public bool Conformance { get; } = ReadSwitch("Conformance");

        public int Port { get; } = ReadPort();

        // ServUO's own reader takes any text that contains "on", such as "none", for true.
        private static bool ReadSwitch(string name)
        {
            var text = Config.Get("Semel." + name, "false");
            bool isOn;
            if (!bool.TryParse(text, out isOn))
                Complain(name, text, "true or false", "false");
            return isOn;
        }

        private static int ReadPort()
        {
            var text = Config.Get("Semel.Port", Protocol.BridgePort.ToString());
            ushort port;
            if (ushort.TryParse(text, out port) && port > 0)
                return port;
            Complain("Port", text, "from 1 to 65535", Protocol.BridgePort);
            return Protocol.BridgePort;
        }

        private static void Complain(string name, string text, string wanted, object used)
        {
            ShardLog.Say($"Config/Semel.cfg: {name} must be {wanted}, not '{text}'; using {used}");
        }
    }
}
