using System;
using System.Collections.Generic;

namespace Semel.Link
{
    /// <summary>What a bridge has executed. It forgets by age alone, never to make room.</summary>
    internal sealed class KeyStore
    {
        private const long MostReplyBytes = 64 * 1024 * 1024;
        // Few enough that an hour-old burst does not stall the host's loop.
        private const int ForgottenAtOnce = 256;

        private readonly int capacity;
        private readonly Func<double> clock;
        private readonly Dictionary<string, string> replies = new Dictionary<string, string>();
        private readonly Queue<KeyValuePair<string, double>> expiries =
            new Queue<KeyValuePair<string, double>>();
        private long replyBytes;

        public KeyStore(int capacity, Func<double> clock)
        {
            this.capacity = capacity;
            this.clock = clock;
        }

        public int Count => replies.Count;

        public bool IsFull => replies.Count >= capacity || replyBytes >= MostReplyBytes;

        /// <summary>Whether the key is known. Its reply is null while it is in flight.</summary>
        public bool TryFind(string key, out string reply) => replies.TryGetValue(key, out reply);

        public void Reserve(string key) => replies.Add(key, null);

        public void Answer(string key, string reply)
        {
            replies[key] = reply;
            replyBytes += reply.Length;
            expiries.Enqueue(new KeyValuePair<string, double>(key, clock() + Protocol.KeySeconds));
        }

        public void ForgetSomeOld()
        {
            var now = clock();
            for (var count = 0; count < ForgottenAtOnce; count++)
            {
                if (expiries.Count == 0 || expiries.Peek().Value > now)
                    return;
                var key = expiries.Dequeue().Key;
                replyBytes -= replies[key].Length;
                replies.Remove(key);
            }
        }
    }
}
