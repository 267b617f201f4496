using System;
using System.Diagnostics;

namespace Semel.Link
{
    public sealed class BridgeOptions
    {
        /// <summary>The port on 127.0.0.1 where the sidecar waits for a bridge.</summary>
        public int Port { get; set; } = Protocol.BridgePort;

        public int KeyCapacity { get; set; } = 100000;

        /// <summary>Also serve the commands that `semel link conform` needs.</summary>
        public bool Conformance { get; set; }

        /// <summary>Writes a line to the host's log.</summary>
        public Action<string> Log { get; set; } = Console.Error.WriteLine;

        /// <summary>Seconds on a clock that is never set back or forward.</summary>
        public Func<double> Clock { get; set; } =
            () => (double)Stopwatch.GetTimestamp() / Stopwatch.Frequency;
    }
}
