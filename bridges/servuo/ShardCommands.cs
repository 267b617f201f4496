using System;
using System.Linq;
using Semel.Link;
using Server;

namespace Semel.Shard
{
    /// <summary>The commands of semel's docs/guides/uo.md, behind the write switch.</summary>
    internal sealed class ShardCommands
    {
        private const int BroadcastHue = 0x35;
        private const int MostIds = 1000;

        private readonly Bridge bridge;
        private readonly CrierPosts criers = new CrierPosts();
        private readonly NewsArticles news = new NewsArticles();
        private readonly EventSpawns spawns = new EventSpawns();
        private string unansweredKey;

        public ShardCommands(Bridge bridge)
        {
            this.bridge = bridge;
            AddWrite("broadcast", Broadcast);
            AddWrite("towncrier.announce", criers.Announce);
            AddWrite("towncrier.post", criers.Post);
            AddWrite("towncrier.remove", criers.Remove);
            AddWrite("news.post", news.Post);
            AddWrite("news.remove", news.Remove);
            AddWrite("spawn.create", spawns.Create);
            AddWrite("spawn.remove", spawns.Remove);
            AddWrite("reply.drop", args => unansweredKey = args.Text("key", Protocol.NameChars));
            bridge.Command("look", Look);
        }

        public bool Writes { get; set; }

        private void AddWrite(string name, Action<JsonObject> act)
        {
            bridge.Command(name, request =>
            {
                if (!Writes)
                    throw new Refusal("admin write plane disabled", 403);
                act(request.Args);
                var id = request.Args.Get("id");
                request.Audit(Protocol.IsName(id) ? new JsonObject { ["id"] = id } : null);
                ShardLog.Audit(name, request.Actor, request.Args);
                if (request.Key != null && request.Key == unansweredKey)
                    bridge.Disconnect();
                return null;
            });
        }

        private static void Broadcast(JsonObject args)
        {
            World.Broadcast(BroadcastHue, false, args.Text("text", CommandArgs.LineChars));
        }

        private object Look(Request request)
        {
            var ids = request.Args.Texts("ids", MostIds, Protocol.NameChars).Distinct().ToList();
            return new JsonObject
            {
                ["writes"] = Writes,
                ["cries"] = ids.Where(criers.IsUp),
                ["articles"] = ids.Where(news.IsUp),
                ["spawns"] = ids.Where(spawns.Knows).ToDictionary(id => id, spawns.CountAlive),
            };
        }
    }
}
