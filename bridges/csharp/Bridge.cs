using System;
using System.Collections.Generic;

namespace Semel.Link
{
    /// <summary>
    /// The half of semel's link that lives in the target's process, and executes each key at most
    /// once. Use it from one thread, the host's main loop, and call Poll at every tick.
    /// </summary>
    public sealed class Bridge
    {
        private const int CommandsInAPoll = 64;

        private readonly Dialer dialer;
        private readonly KeyStore keys;
        private readonly Dictionary<string, Func<Request, object>> handlers =
            new Dictionary<string, Func<Request, object>>();
        private long seq;
        private bool isClosed;
        private bool saidFull;
        private bool saidBackedUp;

        public Bridge(BridgeOptions options = null)
        {
            options = options ?? new BridgeOptions();
            if (options.Port < 1 || options.Port > 65535)
                throw new ArgumentException($"Port must be from 1 to 65535, not {options.Port}");
            if (options.KeyCapacity < 1)
                throw new ArgumentException("KeyCapacity must be 1 or more");
            var hello = new JsonObject
            {
                ["kind"] = "server.hello",
                ["protocol"] = Protocol.Version,
                ["bootId"] = BootId,
                ["keyCapacity"] = options.KeyCapacity,
            };
            Log = options.Log;
            dialer = new Dialer(options, JsonWriter.Write(hello));
            keys = new KeyStore(options.KeyCapacity, options.Clock);
            if (options.Conformance)
                ConformanceProbes.AddTo(this);
        }

        public string BootId { get; } = Guid.NewGuid().ToString("N");

        public bool Connected => dialer.IsPaired;

        /// <summary>Why the last connection failed or ended. Null once it is paired.</summary>
        public string Problem => dialer.Problem;

        internal Action<string> Log { get; }

        /// <summary>Declare a command. What the handler returns is its result.</summary>
        public void Command(string name, Func<Request, object> handler)
        {
            if (!Protocol.IsName(name) || handlers.ContainsKey(name))
                throw new ArgumentException($"'{name}' is no name, or is declared already");
            handlers.Add(name, handler);
        }

        /// <summary>Queue an event. False says that a full outbox dropped it.</summary>
        public bool Emit(string kind, JsonObject data = null)
        {
            if (!Protocol.IsEvent(kind))
                throw new ArgumentException($"'{kind}' is no name for an event");
            data = data ?? new JsonObject();
            var frame = JsonWriter.Write(
                new JsonObject { ["kind"] = kind, ["seq"] = seq + 1, ["data"] = data });
            seq++; // for a dropped one too, so that listeners can see the gap
            var isBackedUp = dialer.IsBackedUp;
            if (!isBackedUp)
                dialer.Queue(frame);
            else if (!saidBackedUp)
                Log("the bridge's outbox is full, so events are being dropped");
            saidBackedUp = isBackedUp;
            return !isBackedUp;
        }

        /// <summary>Dial, run the commands that have come, and write. It never waits.</summary>
        public void Poll()
        {
            keys.ForgetSomeOld();
            for (var count = 0; count < CommandsInAPoll && !isClosed; count++)
            {
                var frame = dialer.Receive();
                if (frame == null)
                    break;
                var isCommand = frame.Get("kind") as string == "link.command";
                if (isCommand && Protocol.IsName(frame.Get("id")))
                    Take(frame);
            }
            dialer.Flush();
        }

        /// <summary>Cut the connection, to rehearse a lost reply. Poll dials again.</summary>
        public void Disconnect() => dialer.Drop(null);

        /// <summary>Write what the socket will take, and stop for good.</summary>
        public void Close()
        {
            dialer.Flush();
            dialer.Drop(null);
            isClosed = true;
        }

        internal void Answer(Request request, string reply)
        {
            if (request.Key != null)
                keys.Answer(request.Key, reply);
            Send(request.Id, reply);
        }

        private void Take(JsonObject frame)
        {
            var reply = ReplyWithoutRunning(frame);
            if (reply != null)
            {
                Send((string)frame["id"], reply);
                return;
            }
            var request = new Request(this, frame);
            if (request.Key != null)
            {
                keys.Reserve(request.Key);
                saidFull = false;
            }
            try
            {
                var result = handlers[request.Name](request);
                if (!request.IsDeferred)
                    request.Reply(result);
            }
            catch (Exception error)
            {
                request.Fail(error);
            }
        }

        /// <summary>Rows 1 to 6 of the table in docs/reference/bridge.md. Null says that none fits.</summary>
        private string ReplyWithoutRunning(JsonObject frame)
        {
            var fault = Protocol.FaultIn(frame);
            if (fault != null)
                return Replies.Refused(fault, 400);
            var aimedAt = (string)frame.Get("bootId");
            if (aimedAt != null && aimedAt != BootId)
                return Replies.WrongBoot(aimedAt, BootId);
            var key = (string)frame.Get("idempotencyKey");
            string original;
            if (key != null && keys.TryFind(key, out original))
                return original == null ? Replies.Busy() : Replies.Replayed(original);
            if (!handlers.ContainsKey((string)frame["name"]))
                return Replies.Refused($"there is no command '{frame["name"]}'", 404);
            if (key == null || !keys.IsFull)
                return null;
            var reason = $"the key store is full, with {keys.Count} keys";
            if (!saidFull)
                Log(reason + ", so new keys are refused");
            saidFull = true;
            return Replies.Full(reason);
        }

        private void Send(string id, string reply)
        {
            if (dialer.IsPaired) // else nobody is waiting for it any more
                dialer.Queue(Replies.Addressed(reply, id));
        }
    }
}
