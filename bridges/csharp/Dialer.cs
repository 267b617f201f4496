using System;
using System.Collections.Generic;
using System.IO;
using System.Text;

namespace Semel.Link
{
    /// <summary>Keeps a bridge paired with its sidecar, and holds what is yet to be sent.</summary>
    internal sealed class Dialer
    {
        private const int MostOutboxBytes = 8 * 1024 * 1024;
        private const int WritesInAFlush = 1024;
        private const double FirstWaitSeconds = 0.1;
        private const double LongestWaitSeconds = 2;

        private readonly BridgeOptions options;
        private readonly byte[] hello;
        private readonly Queue<byte[]> outbox = new Queue<byte[]>();
        private int outboxBytes;
        private LineSocket connection;
        private bool hasGreeted;
        private double dialAt = double.NegativeInfinity;
        private double pairBy;
        private double waitSeconds = FirstWaitSeconds;

        public Dialer(BridgeOptions options, string hello)
        {
            this.options = options;
            this.hello = LineOf(hello);
        }

        public bool IsPaired { get; private set; }

        public string Problem { get; private set; }

        public bool IsBackedUp => outboxBytes >= MostOutboxBytes;

        public void Queue(string frame)
        {
            var line = LineOf(frame);
            outbox.Enqueue(line);
            outboxBytes += line.Length;
        }

        /// <summary>The next frame, or null if none has come. It dials as needed.</summary>
        public JsonObject Receive()
        {
            try
            {
                if (connection == null && options.Clock() >= dialAt)
                    Dial();
                if (connection != null && !IsPaired)
                    Pair();
                // Taking no more commands is what bounds the replies that wait to be written.
                return IsPaired && !IsBackedUp ? Read() : null;
            }
            catch (Exception error) // no fault of the connection may reach the host's loop
            {
                Drop(error.Message);
                return null;
            }
        }

        public void Flush()
        {
            try
            {
                for (var count = 0; count < WritesInAFlush; count++)
                {
                    if (!IsPaired || outbox.Count == 0 || !connection.Write(outbox.Peek()))
                        return;
                    outboxBytes -= outbox.Dequeue().Length;
                }
            }
            catch (Exception error)
            {
                Drop(error.Message);
            }
        }

        /// <summary>The sidecar discards half a line, so that one is sent again whole.</summary>
        public void Drop(string why)
        {
            connection?.Close();
            if (why != null && why != Problem)
                options.Log($"the bridge is not connected, and will keep dialling: {why}");
            connection = null;
            IsPaired = false;
            Problem = why;
            dialAt = options.Clock() + waitSeconds;
            waitSeconds = Math.Min(waitSeconds * 2, LongestWaitSeconds);
        }

        private void Dial()
        {
            hasGreeted = false;
            pairBy = options.Clock() + Protocol.PairingSeconds;
            connection = new LineSocket();
            connection.BeginConnect(options.Port);
        }

        private void Pair()
        {
            hasGreeted = hasGreeted || (connection.IsOpen() && connection.Write(hello));
            var answer = hasGreeted ? Read() : null;
            if (answer == null)
            {
                if (options.Clock() > pairBy)
                    throw new IOException("the sidecar did not answer the hello");
                return;
            }
            var version = answer.Get("protocol");
            if (version as long? != Protocol.Version)
                throw new IOException(
                    $"the sidecar speaks protocol {JsonWriter.Write(version)} "
                    + $"and the bridge protocol {Protocol.Version}");
            if (answer.Get("kind") as string != "link.welcome")
                throw new IOException(
                    $"the sidecar did not pair: {JsonWriter.Write(answer.Get("reason"))}");
            IsPaired = true;
            Problem = null;
            waitSeconds = FirstWaitSeconds;
            options.Log("the bridge is paired with its sidecar");
        }

        private JsonObject Read()
        {
            var line = connection.Read();
            return line == null ? null : JsonReader.Read(line);
        }

        private static byte[] LineOf(string frame) => Encoding.ASCII.GetBytes(frame + "\n");
    }
}
