using System;
using System.IO;
using System.Net;
using System.Net.Sockets;
using System.Text;

namespace Semel.Link
{
    /// <summary>One connection on loopback, which carries lines. No call here waits.</summary>
    internal sealed class LineSocket
    {
        // Mono's Send spins until all is sent, even on a socket that must not block. So each write
        // is no larger than what a socket that reports room is sure to take.
        private const int BytesInAWrite = 2048;
        private static readonly Encoding StrictUtf8 = new UTF8Encoding(false, true);

        private readonly Socket socket;
        private IAsyncResult connecting;
        private byte[] received;
        private int receivedBytes;
        private int writtenBytes; // of the line that is being written

        public LineSocket()
        {
            socket = new Socket(AddressFamily.InterNetwork, SocketType.Stream, ProtocolType.Tcp);
        }

        public void BeginConnect(int port)
        {
            socket.NoDelay = true;
            connecting = socket.BeginConnect(new IPEndPoint(IPAddress.Loopback, port), null, null);
        }

        /// <summary>False while it is still connecting. Throws if it could not connect.</summary>
        public bool IsOpen()
        {
            if (received == null && connecting.IsCompleted)
            {
                socket.EndConnect(connecting);
                socket.Blocking = false;
                received = new byte[Protocol.FrameBytes];
            }
            return received != null;
        }

        /// <summary>False if only part was written. Call it again with the same line.</summary>
        public bool Write(byte[] line)
        {
            while (writtenBytes < line.Length)
            {
                if (!socket.Poll(0, SelectMode.SelectWrite))
                    return false;
                SocketError error;
                var size = Math.Min(line.Length - writtenBytes, BytesInAWrite);
                var count = socket.Send(line, writtenBytes, size, SocketFlags.None, out error);
                if (WouldBlock(error))
                    return false;
                writtenBytes += count;
            }
            writtenBytes = 0;
            return true;
        }

        /// <summary>The next line, or null if no whole line has come.</summary>
        public string Read()
        {
            int end;
            while ((end = Array.IndexOf(received, (byte)'\n', 0, receivedBytes)) < 0)
            {
                var room = received.Length - receivedBytes;
                if (room == 0)
                    throw new IOException($"a line is over the limit of {received.Length} bytes");
                SocketError error;
                var count =
                    socket.Receive(received, receivedBytes, room, SocketFlags.None, out error);
                if (WouldBlock(error))
                    return null;
                if (count == 0)
                    throw new IOException("the sidecar closed the connection");
                receivedBytes += count;
            }
            var line = StrictUtf8.GetString(received, 0, end);
            receivedBytes -= end + 1;
            Buffer.BlockCopy(received, end + 1, received, 0, receivedBytes);
            return line;
        }

        public void Close() => socket.Close();

        private static bool WouldBlock(SocketError error)
        {
            if (error != SocketError.Success && error != SocketError.WouldBlock)
                throw new SocketException((int)error);
            return error == SocketError.WouldBlock;
        }
    }
}
